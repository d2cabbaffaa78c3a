"""How often a pretrained ResNet gives one class through Feedline's pixels and through Pillow's."""

import argparse

import timm
import torch
from torchvision import datasets, transforms

import feedline as fl
from images import recipes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="class folders of JPEGs")
    parser.add_argument("--model", default="hf-hub:timm/resnet18.a1_in1k")
    given = parser.parse_args()
    model = timm.create_model(given.model, pretrained=True).eval()
    steps = [transforms.Resize(256), transforms.CenterCrop(recipes.SIZE), transforms.ToTensor()]
    steps.append(transforms.Normalize(recipes.MEAN, recipes.STD))
    theirs = datasets.ImageFolder(given.data, transforms.Compose(steps))
    ours = recipes.with_feedline("validation", fl.read_images(given.data))
    loaders = (
        fl.Loader(ours, 50, columns=["view0"], to="torch"),
        torch.utils.data.DataLoader(theirs, 50),
    )
    with torch.inference_mode():
        first, second = (torch.cat([model(batch[0]).argmax(1) for batch in one]) for one in loaders)
    print(f"The same class for {int((first == second).sum())} of {len(first)} images")


if __name__ == "__main__":
    main()
