"""feedline.torch.DataLoader, side by side with torch's."""
