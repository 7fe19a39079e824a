# ClassifyViStA on WCEBleedGen, with backbones light enough for a CPU.
# For the paper's pair, add: 'model.backbones=[resnet18.a1_in1k, vgg16.tv_in1k]' train.image_size=224
requires: [gitool-datasets, gitool-vista]
data: {use: wcebleedgen, path: ../data/WCEBleedGen}
transforms: [field-of-view]  # the outline of the frame alone gives most labels away
augment: [flip, rotate, zoom, {use: transplant, chance: 0.3}, colour]
model: {use: vista, backbones: [resnet18.a1_in1k, mobilenetv2_100.ra_in1k], detail: true, mask_weight: 2}
train: {image_size: 160, epochs: 20}
explain: [mask, shap]
