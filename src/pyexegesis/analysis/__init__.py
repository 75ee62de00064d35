"""From measurements to verdicts and findings. Nothing here touches the host."""
