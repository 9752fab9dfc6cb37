# One-way attention makes a worse BERT, GPT a worse classifier, and whole-word masking a better Chinese encoder.
# All are pretrained on the same Chinese text, by character, and then fine-tuned alike.
task: bert
train_file: zhwiki/text.txt.gz
tokenizer_type: wordpiece
config_overrides: {hidden_size: 128, num_attention_heads: 4, num_hidden_layers: 2, dropout: 0}
max_seq_length: 128
batch_tokens: 2048
max_steps: 1500
eval_steps: 250
variants:
  bert: {}
  one-way: {attention_pattern: one_way}
  whole-word: {whole_word_mask: true}
  gpt: {task: gpt}
then:
  task: classify
  train_file: chnsenticorp/train.tsv.gz
  validation_file: chnsenticorp/dev.tsv.gz
  max_seq_length: 128
  num_train_epochs: 1
  optimizer: adamw  # which a GPT gets by default
