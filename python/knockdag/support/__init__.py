"""What every layer shares: node labels, argument checks, text, wording and resources."""
