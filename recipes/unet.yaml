# Polyp segmentation on Kvasir-SEG alone, with the defaults. For a model to use on video, see polyps.yaml.
requires: [gitool-datasets]
data: {use: kvasir-seg, path: ../data/Kvasir-SEG}
model: unet
