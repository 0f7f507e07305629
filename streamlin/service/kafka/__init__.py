"""The loops that read Kafka: `run`, `pack` and `serve`."""
