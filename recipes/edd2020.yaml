# Does anything carry over between the hospitals of EDD2020, taken to be the letters in each name?
name: edd2020
data:
  use: folder
  path: ../data/EDD2020
  pattern: 'EDD2020_(?P<source>[A-Z]+)'
split: {hold_out: [AJ, B, INAB, NAF]}  # ACB and F have too few frames to test on
train: {image_size: 112, epochs: 4}

variants:
  default: {}
  field-of-view: {transforms: [field-of-view]}
  device: {augment: [flip, rotate, device, colour]}
  averaging: {train: {averaging: 0.95}}
  lookalikes: {augment: [flip, rotate, lookalikes, colour]}
  patches: {model: patches, train: {image_size: 48, epochs: 40}}
  mobilenet-probe: {train: {mode: probe}}
  dinov2-probe: {model: {use: timm, name: vit_small_patch14_dinov2.lvd142m}, train: {mode: probe}}
