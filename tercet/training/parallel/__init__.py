"""How a run is spread over processes. All of it is applied from outside the models."""
