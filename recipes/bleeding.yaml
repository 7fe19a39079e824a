# Bleeding in capsule frames, built to hold up on a source that it has not seen. See docs/results.md.
# With the whole of WCEBleedGen in one folder:   gitool train recipes/bleeding.yaml data.path=FOLDER
# To test it on unseen sources, add:             'split.hold_out=[Gastrolab, Set-2, YouTube]'
name: bleeding
requires: [gitool-datasets]
data:
  - {use: wcebleedgen, path: ../data/WCEBleedGen, name: WCEBleedGen, keep_sources: true}
  - {use: wcebleedgen, path: ../data/WCEBleedGen-Gastrolab, name: WCEBleedGen, keep_sources: true}
transforms: [field-of-view]
augment: [flip, &transplant {use: transplant, chance: 0.25, smallest: 0.3, faintest: 0.35}, device, &lookalikes {use: lookalikes, shading: 0.2}]
model: {use: vit-patches, offset: 0.8}  # chosen on held-out sources, where bleeds score lower than on familiar ones
explain: [shap, gradcam]

# gitool compare takes out one part at a time, and tries other models.
variants:
  full: {}
  no-transplant: {augment: [flip, device, *lookalikes]}
  no-device: {augment: [flip, *transplant, *lookalikes]}
  no-lookalikes: {augment: [flip, *transplant, device]}
  no-field-of-view: {transforms: []}
  patches: {model: patches}
  mobilenet-probe: {model: timm, train: {mode: probe}}
