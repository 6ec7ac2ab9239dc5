# Tables 5.2 and 5.3. Synthetic data: camera shake in most videos, and several small objects.
_base_ = "./two_stages_thesis.py"
_scene = dict(size=(360, 640), objects=(2, 5), scale=(0.06, 0.14))
synthetic_dataset = dict(
    directory="data/assembly-stand-in",
    videos=dict(count=80, val=0.025, frames=48, shake=0.7, **_scene),
    stills=dict(count=900, **_scene),
)
