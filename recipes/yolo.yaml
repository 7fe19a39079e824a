# A detector of bleeding on WCEBleedGen: YOLOv8's neck, head and loss on a pretrained ResNet-18.
# With the whole set in one folder, add: data.path=FOLDER
# For the paper's start, add: model.size=m model.weights=yolov8m.pt
requires: [gitool-datasets, gitool-yolo]
data:
  - {use: wcebleedgen, path: ../data/WCEBleedGen, name: WCEBleedGen, keep_sources: true}
  - {use: wcebleedgen, path: ../data/WCEBleedGen-Gastrolab, name: WCEBleedGen, keep_sources: true}
model: yolo-detect
train: {epochs: 20}
