# ClassifyViStA on WCEBleedGen, with backbones that are quicker than the paper's.
# For the paper's pair, add: 'model.backbones=[resnet18.a1_in1k, vgg16.tv_in1k]' model.backbone_lr=0.3
requires: [gitool-datasets, gitool-vista]
data: {use: wcebleedgen, path: ../data/WCEBleedGen}
transforms: [field-of-view]  # the outline of the frame alone gives most labels away
augment: [flip, rotate, zoom, {use: transplant, chance: 0.4, smallest: 0.3, faintest: 0.35}, device, colour]
model:
  use: vista
  backbones: [resnet18.a1_in1k, vit_small_patch14_dinov2.lvd142m]
  freeze: 0.5
  backbone_lr: 0.08
  detail: true
  mask_weight: 2
  mask_threshold: 0.15  # faint blood from a new source scores low
train: {image_size: 168, epochs: 10, batch_size: 8}
explain: [mask, shap]

# gitool compare takes out one branch at a time.
variants:
  both: {}
  no-attention: {model: {attention: false}}
  no-segmentation: {model: {segmentation: false}}
  neither: {model: {attention: false, segmentation: false}}
