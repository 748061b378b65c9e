"""The working parts of SemanticCache. A request goes calls -> keyer -> reader, then writer on a miss."""
