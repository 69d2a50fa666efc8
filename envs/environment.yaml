# conda env create --file envs/environment.yaml
name: ggmstudy
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.15
  - c-compiler   # Snakemake depends on immutables, which has no wheel for this Python
  - pip
  - pip:
      - --requirement requirements.txt
      - --editable ..
