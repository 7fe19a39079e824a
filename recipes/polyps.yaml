# A polyp segmenter that can also say "none", from three hospitals' polyps and PolypGen's normal sequences.
# To test it on an unseen source, add: split.hold_out=cvc-clinicdb
name: polyps
requires: [gitool-datasets]
data:
  - {use: kvasir-seg, path: ../data/Kvasir-SEG}
  - {use: cvc-clinicdb, path: ../data/CVC-ClinicDB}
  - {use: edd2020, path: ../data/EDD2020-official, classes: [polyp]}
  - {use: polypgen, path: ../data/PolypGen-negatives, normal: true}
task: segmentation
split: {val: 0.08, test: 0.15}
model: {use: unet, freeze: 0.35}
augment:
  - crop
  - {use: paste, chance: 0.2}
  - flip
  - rotate
  - zoom
  - {use: colour, brightness: 0.25, contrast: 0.2, saturation: 0.25, cast: 0.1}
train: {image_size: 266, epochs: 12}
