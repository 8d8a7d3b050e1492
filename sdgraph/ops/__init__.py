"""What operators are, in any dialect: definitions, signatures, and inference of types and shapes."""
