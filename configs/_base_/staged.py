# Table 5.1. The synthetic data set has a fixed camera, and one or two large objects.
_base_ = "./two_stages_thesis.py"
synthetic_dataset = dict(
    directory="data/staged-stand-in",
    videos=dict(count=80, val=0.025, frames=48, size=(360, 640), objects=(1, 2), shake=0.0),
    stills=dict(count=900, size=(360, 640)),
)
