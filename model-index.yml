Import:
  - configs/stmm/metafile.yml
  - configs/permanence/metafile.yml
  - configs/baselines/metafile.yml
