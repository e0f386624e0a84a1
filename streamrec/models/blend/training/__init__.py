"""What an event teaches blend: its credit, its links and its gradients."""
