task: quiz
dataset_path: json
dataset_kwargs: {data_files: {test: notes.jsonl}}
test_split: test
output_type: multiple_choice
doc_to_text: "Q: {{q}}\nA:"
doc_to_choice: options
doc_to_target: a
metric_list: [{metric: acc}, {metric: acc_norm}]
