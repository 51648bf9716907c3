"""What `ranklaw --help` lists. It imports no question, so that it is quick."""

MENU = {
    "Measure": {
        "run": "Score models, fit the law and write the report.",
        "score": "Store every token's rank. Finished work is reused.",
        "metrics": "RBP, cross-entropy, perplexity and bits per byte.",
        "inspect": "One document, with each token coloured by its rank.",
        "measurements": "What a store holds.",
        "report": "Write one HTML page, with its figures and tables as files.",
    },
    "Plan a training run": {
        "forecast": "Predict a run, split a budget, or find what a target takes.",
        "backtest": "Predict each ladder's largest model from its smaller ones.",
    },
    "Choose what to serve": {
        "compare": "Which of two models, or two recipes, is better.",
        "divergence": "Exact KL from a base to its quantisations or draft models.",
        "drafts": "The best draft model and length, after `divergence`.",
        "sampling": "How often the true token survives top-k, top-p and min-p.",
    },
    "Study a task": {
        "choices": "Multiple-choice accuracy, as lm-eval counts it.",
        "answers": "How often a task's whole answer is in the top k.",
    },
    "Test the paper's law": {
        "fit": "The law over size, or over size and training tokens.",
        "sweep": "The law at every k, and the k at which it stops holding.",
        "tradeoff": "The law over k for each model, and what k is worth in size.",
        "surface": "Every exponent from one distribution that moves with size.",
        "emergence": "The chance of N true tokens in a row.",
        "lognormal": "Fit the distribution of ranks.",
        "simulate": "Both scaling laws, from given lognormal rank distributions.",
    },
}
