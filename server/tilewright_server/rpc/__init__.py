"""The gRPC service: its handlers, its tokens and the estimates process."""
