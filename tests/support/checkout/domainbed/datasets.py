from PIL import ImageFile
from wilds.datasets.camelyon17_dataset import Camelyon17Dataset

ImageFile.LOAD_TRUNCATED_IMAGES = True


def slides(root):
    return Camelyon17Dataset(root)
