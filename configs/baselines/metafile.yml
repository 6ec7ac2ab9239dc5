# `Results` are MMTracking's published figures, which were not measured with these configs.
# `Measured` refers to this project's results, if there are any.
Collections:
  - Name: DFF
    README: configs/baselines/README.md
    Paper:
      Title: Deep Feature Flow for Video Recognition
      URL: https://arxiv.org/abs/1611.07715
  - Name: FGFA
    README: configs/baselines/README.md
    Paper:
      Title: Flow-Guided Feature Aggregation for Video Object Detection
      URL: https://arxiv.org/abs/1703.10025
  - Name: SELSA
    README: configs/baselines/README.md
    Paper:
      Title: Sequence Level Semantics Aggregation for Video Object Detection
      URL: https://arxiv.org/abs/1907.06390
  - Name: Temporal RoI Align
    README: configs/baselines/README.md
    Paper:
      Title: Temporal ROI Align for Video Object Recognition
      URL: https://ojs.aaai.org/index.php/AAAI/article/view/16234
  - Name: Kalman coasting
    README: configs/baselines/README.md

Models:
  - Name: dff_r50_vid
    In Collection: DFF
    Config: configs/baselines/dff_r50_vid.py
    Metadata: {Measured: not measured}
    Results:
      - Task: Video Object Detection
        Dataset: ImageNet VID (published by MMTracking)
        Metrics: {box AP@0.5: 70.3}
  - Name: dff_r101_vid
    In Collection: DFF
    Config: configs/baselines/dff_r101_vid.py
    Metadata: {Measured: not measured}
    Results:
      - Task: Video Object Detection
        Dataset: ImageNet VID (published by MMTracking)
        Metrics: {box AP@0.5: 73.5}
  - Name: dff_tiny
    In Collection: DFF
    Config: configs/baselines/dff_tiny.py
    Metadata: {Measured: docs/baselines.md}
  - Name: fgfa_r50_vid
    In Collection: FGFA
    Config: configs/baselines/fgfa_r50_vid.py
    Metadata: {Measured: not measured}
    Results:
      - Task: Video Object Detection
        Dataset: ImageNet VID (published by MMTracking)
        Metrics: {box AP@0.5: 74.7}
  - Name: fgfa_r101_vid
    In Collection: FGFA
    Config: configs/baselines/fgfa_r101_vid.py
    Metadata: {Measured: not measured}
    Results:
      - Task: Video Object Detection
        Dataset: ImageNet VID (published by MMTracking)
        Metrics: {box AP@0.5: 77.8}
  - Name: fgfa_tiny
    In Collection: FGFA
    Config: configs/baselines/fgfa_tiny.py
    Metadata: {Measured: docs/baselines.md}
  - Name: selsa_r50_vid
    In Collection: SELSA
    Config: configs/baselines/selsa_r50_vid.py
    Metadata: {Measured: not measured}
    Results:
      - Task: Video Object Detection
        Dataset: ImageNet VID (published by MMTracking)
        Metrics: {box AP@0.5: 78.4}
  - Name: selsa_r101_vid
    In Collection: SELSA
    Config: configs/baselines/selsa_r101_vid.py
    Metadata: {Measured: not measured}
    Results:
      - Task: Video Object Detection
        Dataset: ImageNet VID (published by MMTracking)
        Metrics: {box AP@0.5: 81.5}
  - Name: selsa_tiny
    In Collection: SELSA
    Config: configs/baselines/selsa_tiny.py
    Metadata: {Measured: docs/baselines.md}
  - Name: troialign_r50_vid
    In Collection: Temporal RoI Align
    Config: configs/baselines/troialign_r50_vid.py
    Metadata: {Measured: not measured}
    Results:
      - Task: Video Object Detection
        Dataset: ImageNet VID (published by MMTracking)
        Metrics: {box AP@0.5: 79.8}
  - Name: troialign_r101_vid
    In Collection: Temporal RoI Align
    Config: configs/baselines/troialign_r101_vid.py
    Metadata: {Measured: not measured}
    Results:
      - Task: Video Object Detection
        Dataset: ImageNet VID (published by MMTracking)
        Metrics: {box AP@0.5: 82.6}
  - Name: troialign_tiny
    In Collection: Temporal RoI Align
    Config: configs/baselines/troialign_tiny.py
    Metadata: {Measured: docs/baselines.md}
  - Name: kalman_tiny
    In Collection: Kalman coasting
    Config: configs/baselines/kalman_tiny.py
    Metadata: {Measured: docs/baselines.md}
  - Name: kalman_r18
    In Collection: Kalman coasting
    Config: configs/baselines/kalman_r18.py
    Metadata: {Measured: docs/permanence.md}
  - Name: kalman_detr_r50_coco
    In Collection: Kalman coasting
    Config: configs/baselines/kalman_detr_r50_coco.py
    Metadata: {Measured: docs/baselines.md}
