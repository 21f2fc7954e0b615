# Settings for a GPU inference cluster that also has a device of its own.
gpu:
  extraResources: [example.com/inference-card]
spread: {mode: "off"}
replicas: {mode: warn}
