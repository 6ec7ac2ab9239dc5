# These models are mmocc's own, so there are no published figures.
# `Measured` refers to this project's results, if there are any.
Collections:
  - Name: Permanence
    README: configs/permanence/README.md
    Metadata:
      Architecture: [Faster R-CNN, Object memory]

Models:
  - Name: permanence_tiny
    In Collection: Permanence
    Config: configs/permanence/permanence_tiny.py
    Metadata: {Measured: docs/permanence.md}
  - Name: permanence_r18
    In Collection: Permanence
    Config: configs/permanence/permanence_r18.py
    Metadata: {Measured: docs/permanence.md}
  - Name: permanence_r50
    In Collection: Permanence
    Config: configs/permanence/permanence_r50.py
    Metadata: {Measured: not measured}
