# R, for methods written in it. Add it to the environment: conda env update --file envs/r.yaml
name: ggmstudy
channels: [conda-forge, nodefaults]
dependencies:
  - r-base
  - r-qgraph
