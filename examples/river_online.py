"""A river model that learns as its labels arrive, each 50 predictions late, watched by a Monitor.

    python examples/river_online.py

It needs no server. With `Client()` in place of `Monitor()`, the events go to one. The data is river's copy
of the UCI Website Phishing set.
"""

from river import datasets, linear_model, metrics, preprocessing, stream

from scorewatch import Monitor

learner = preprocessing.StandardScaler() | linear_model.LogisticRegression()
recall, decisions = metrics.Recall(), {}

with Monitor() as monitor:
    # Each page comes twice: first with no label, to be scored, and later with it.
    for page, features, label in stream.simulate_qa(datasets.Phishing(), moment=None, delay=50):
        if label is None:
            # Logged before the model has seen the label, so the metrics are those of serving.
            score = learner.predict_proba_one(features)[True]
            monitor.log_prediction("phishing", page, score=score)
            decisions[page] = score >= 0.5
        else:
            monitor.log_label("phishing", page, label)
            learner.learn_one(features, label)
            recall.update(label, decisions.pop(page))
    monitor.flush()
    found = monitor.report("phishing").metrics["recall"]

print(f"scorewatch's recall: {found.value:.4f} (95% interval {found.low:.4f} to {found.high:.4f})")
print(f"river's recall:      {recall.get():.4f}")
