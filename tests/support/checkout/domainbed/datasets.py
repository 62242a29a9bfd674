from pathlib import Path

from PIL import ImageFile
from torchvision import transforms
from torchvision.datasets import ImageFolder
from wilds.datasets.camelyon17_dataset import Camelyon17Dataset

ImageFile.LOAD_TRUNCATED_IMAGES = True


def slides(root):
    return Camelyon17Dataset(root)


class MultipleEnvironmentImageFolder(list):
    def __init__(self, root, test_envs, augment, hparams):
        pixels = transforms.Compose([transforms.Resize((8, 8)), transforms.ToTensor()])
        super().__init__(ImageFolder(folder, pixels) for folder in sorted(Path(root).iterdir()) if folder.is_dir())
