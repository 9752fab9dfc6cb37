# Odd depths train as well as even ones, with GPT-2's 1/√(2N) start and without it.
task: gpt
train_file: tinyshakespeare/input.txt.gz
tokenizer_type: char
recipe: paper
config_overrides: {hidden_size: 64, num_attention_heads: 2, dropout: 0, attention_dropout: 0}
learning_rate: 0.003
max_seq_length: 64
batch_tokens: 1024
max_steps: 500
eval_steps: 100
variants:
  12, scaled: {num_hidden_layers: 12, scale_residual_init: true}
  13, scaled: {num_hidden_layers: 13, scale_residual_init: true}
  12, unscaled: {num_hidden_layers: 12, scale_residual_init: false}
  13, unscaled: {num_hidden_layers: 13, scale_residual_init: false}
