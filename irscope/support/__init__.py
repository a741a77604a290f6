"""What every layer shares: errors, origins, element types, text and mapped files."""
