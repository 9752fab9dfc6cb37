"""What a run chooses and builds before it trains: the request, the start, the tokenizer, the model and the plan."""
