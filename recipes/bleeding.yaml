# Bleeding in capsule frames, built to hold up on a source that it has not seen. See docs/results.md.
# To test that yourself: gitool train recipes/bleeding.yaml data.path=... 'split.hold_out=[Set-2, YouTube]'
name: bleeding
requires: [gitool-datasets]
data: {use: wcebleedgen, path: ../data/WCEBleedGen}
transforms: [field-of-view]
augment: [flip, &transplant {use: transplant, chance: 0.3}, device, lookalikes, colour]
model: patches
explain: [shap, gradcam]

# gitool compare takes out one part at a time, and tries pretrained features instead.
variants:
  full: {}
  no-transplant: {augment: [flip, device, lookalikes, colour]}
  no-device: {augment: [flip, *transplant, lookalikes, colour]}
  no-lookalikes: {augment: [flip, *transplant, device, colour]}
  no-mask-loss: {model: {mask_weight: 0}}
  no-field-of-view: {transforms: []}
  no-averaging: {train: {averaging: 0}}
  mobilenet-probe: {model: timm, train: {mode: probe}}
  dinov2-probe: {model: {use: timm, name: vit_small_patch14_dinov2.lvd142m}, train: {mode: probe, image_size: 112}}
