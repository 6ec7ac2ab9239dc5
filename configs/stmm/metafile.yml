# `Results` are the thesis's published figures, which were not measured with these configs.
# `Measured` refers to this project's results, if there are any.
Collections:
  - Name: STMM
    README: configs/stmm/README.md
    Paper:
      Title: Learning to detect occluded objects in videos
    Metadata:
      Architecture: [Faster R-CNN, R-FCN, ConvGRU, STMM, MatchTrans, Learned alignment]

Models:
  - Name: frame_vgg16_staged
    In Collection: STMM
    Config: configs/stmm/frame_vgg16_staged.py
    Metadata: {Measured: not measured}
  - Name: convgru_vgg16_staged
    In Collection: STMM
    Config: configs/stmm/convgru_vgg16_staged.py
    Metadata: {Measured: not measured}
  - Name: stmm_vgg16_staged
    In Collection: STMM
    Config: configs/stmm/stmm_vgg16_staged.py
    Metadata: {Measured: not measured}
  - Name: matchtrans_vgg16_staged
    In Collection: STMM
    Config: configs/stmm/matchtrans_vgg16_staged.py
    Metadata: {Measured: not measured}
  - Name: learned_align_vgg16_staged
    In Collection: STMM
    Config: configs/stmm/learned_align_vgg16_staged.py
    Metadata: {Measured: not measured}
  - Name: frame_r50_assembly
    In Collection: STMM
    Config: configs/stmm/frame_r50_assembly.py
    Metadata: {Measured: not measured}
    Results:
      - Task: Video Object Detection
        Dataset: Furniture Assembly (published, Table 5.3)
        Metrics: {mAP: 12.0}
  - Name: convgru_r50_assembly
    In Collection: STMM
    Config: configs/stmm/convgru_r50_assembly.py
    Metadata: {Measured: not measured}
  - Name: stmm_r50_assembly
    In Collection: STMM
    Config: configs/stmm/stmm_r50_assembly.py
    Metadata: {Measured: not measured}
    Results:
      - Task: Video Object Detection
        Dataset: Furniture Assembly (published, Table 5.3)
        Metrics: {mAP: 15.0}
  - Name: matchtrans_r50_assembly
    In Collection: STMM
    Config: configs/stmm/matchtrans_r50_assembly.py
    Metadata: {Measured: not measured}
    Results:
      - Task: Video Object Detection
        Dataset: Furniture Assembly (published, Table 5.3)
        Metrics: {mAP: 21.0}
  - Name: learned_align_r50_assembly
    In Collection: STMM
    Config: configs/stmm/learned_align_r50_assembly.py
    Metadata: {Measured: not measured}
    Results:
      - Task: Video Object Detection
        Dataset: Furniture Assembly (published, Table 5.3)
        Metrics: {mAP: 26.0}
  - Name: frame_rfcn_r101_vid
    In Collection: STMM
    Config: configs/stmm/frame_rfcn_r101_vid.py
    Metadata: {Measured: not measured}
  - Name: convgru_rfcn_r101_vid
    In Collection: STMM
    Config: configs/stmm/convgru_rfcn_r101_vid.py
    Metadata: {Measured: not measured}
  - Name: stmm_rfcn_r101_vid
    In Collection: STMM
    Config: configs/stmm/stmm_rfcn_r101_vid.py
    Metadata: {Measured: not measured}
  - Name: matchtrans_rfcn_r101_vid
    In Collection: STMM
    Config: configs/stmm/matchtrans_rfcn_r101_vid.py
    Metadata: {Measured: not measured}
    Results:
      - Task: Video Object Detection
        Dataset: ImageNet VID (published, section 5.3)
        Metrics: {mAP: 78.9}
  - Name: learned_align_rfcn_r101_vid
    In Collection: STMM
    Config: configs/stmm/learned_align_rfcn_r101_vid.py
    Metadata: {Measured: not measured}
    Results:
      - Task: Video Object Detection
        Dataset: ImageNet VID (published, section 5.3)
        Metrics: {mAP: 79.6}
  - Name: frame_r18
    In Collection: STMM
    Config: configs/stmm/frame_r18.py
    Metadata: {Measured: docs/thesis.md}
  - Name: convgru_r18
    In Collection: STMM
    Config: configs/stmm/convgru_r18.py
    Metadata: {Measured: not measured}
  - Name: stmm_r18
    In Collection: STMM
    Config: configs/stmm/stmm_r18.py
    Metadata: {Measured: not measured}
  - Name: matchtrans_r18
    In Collection: STMM
    Config: configs/stmm/matchtrans_r18.py
    Metadata: {Measured: not measured}
  - Name: learned_align_r18
    In Collection: STMM
    Config: configs/stmm/learned_align_r18.py
    Metadata: {Measured: docs/thesis.md}
  - Name: frame_tiny
    In Collection: STMM
    Config: configs/stmm/frame_tiny.py
    Metadata: {Measured: docs/thesis.md}
  - Name: convgru_tiny
    In Collection: STMM
    Config: configs/stmm/convgru_tiny.py
    Metadata: {Measured: docs/thesis.md}
  - Name: stmm_tiny
    In Collection: STMM
    Config: configs/stmm/stmm_tiny.py
    Metadata: {Measured: docs/thesis.md}
  - Name: matchtrans_tiny
    In Collection: STMM
    Config: configs/stmm/matchtrans_tiny.py
    Metadata: {Measured: docs/thesis.md}
  - Name: learned_align_tiny
    In Collection: STMM
    Config: configs/stmm/learned_align_tiny.py
    Metadata: {Measured: docs/thesis.md}
