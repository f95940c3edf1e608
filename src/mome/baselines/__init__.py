"""Methods that unlearn after training, starting from Original. One file each."""
