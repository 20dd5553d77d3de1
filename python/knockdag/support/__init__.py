"""What every layer shares: node labels, argument checks, resources and progress."""
