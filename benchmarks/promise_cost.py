"""What a promise costs beside the best peer with none: python benchmarks/promise_cost.py

The seed decides which rows are set aside, and so whether a promise this tight is certified. Each is shown.
"""

import json

from yardstick import SHARED, tasks

from suffice import SequentialClassifier, SufficeError

if __name__ == "__main__":
    for name in ("spambase", "satellite"):
        task, peers = tasks.load_task(name), json.loads((SHARED / "yardstick" / "peers.json").read_text())[name]
        error = round(1 - peers["ceiling"] + 0.03, 4)
        peer = min(tasks.cost_at(peers["curves"][own], 1 - error) for own in ("fixed_subset", "decision_tree", "cegb"))
        print(f"{name}: for an error of {error:.1%}, the best peer needs {peer:.2f}")
        for seed in range(3):
            try:
                model = SequentialClassifier(error=error, random_state=seed).fit(task.X_train, task.y_train)
            except SufficeError as refusal:
                print(f"  seed {seed}: {refusal}", flush=True)
                continue
            decisions = model.decide(task.X_test)
            wrong = (decisions.label != task.y_test).mean()
            print(f"  seed {seed}: test error {wrong:.1%} at a cost of {decisions.cost.mean():.2f}", flush=True)
