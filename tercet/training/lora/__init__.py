"""Fine-tunes with LoRA: small adapters learn, and the pretrained weights stay as they are."""
