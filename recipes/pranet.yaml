# The protocol of PraNet (Fan et al., MICCAI 2020), by which polyp segmenters are compared. It needs a GPU.
# It trains on 1,450 frames, and scores each of five test sets. Its CVC-ClinicDB test frames share sequences with
# training, so the run is marked as leaky. CVC-ColonDB, CVC-300 and ETIS are unseen.
#   gitool train recipes/pranet.yaml data.path=FOLDER
name: pranet
requires: [gitool-datasets]
data: {use: pranet, path: ../data/PraNet}
split: {given: keep, val: 0.05}
subgroups: [set]
model: {use: unet, encoder: vit_base_patch14_dinov2.lvd142m, freeze: 0, encoder_lr: 0.02, width: 64, train_scale: 1, gate: false}
augment:
  - {use: crop, empty: 0}  # every test frame holds a polyp
  - {use: paste, chance: 0.2}
  - flip
  - rotate
  - zoom
  - {use: colour, brightness: 0.25, contrast: 0.2, saturation: 0.25, cast: 0.1}
train: {image_size: 392, epochs: 50, batch_size: 16, averaging: 0.995}
