"""What an author writes and holds: the decorators, the context, references and interfaces."""
