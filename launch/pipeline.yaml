# The nodes' parameters, at their defaults; docs/nodes.md explains them.
# Copy this file, change it and pass it as params_file:=FILE. Launch arguments win over it.
/**/source:
  ros__parameters:
    seed: 0
    width: 256

/**/translator:
  ros__parameters:
    backend: auto
    threads: 0
    # The bundled translator's controls, which can also be set while it runs:
    # style: 0
    # specularity: 1.0
    # vessels: 1.0

/**/depth_estimator:
  ros__parameters:
    backend: auto
    threads: 0

/**/preview:
  ros__parameters:
    height: 256
