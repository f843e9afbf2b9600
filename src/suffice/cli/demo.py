"""suffice demo"""

from suffice.cli.summary import show_summary
from suffice.cli.terminal import say, show
from suffice.report.wording import amount, percent


def demo() -> None:
    """Learn to read handwritten digits from a few of their 64 pixels."""
    say("Learning which pixels to look at in scikit-learn's handwritten digits. Each of the 64 costs 1.")

    from sklearn.datasets import load_digits
    from sklearn.model_selection import train_test_split

    from suffice import SequentialClassifier
    from suffice.evaluation.figures import Evaluation

    pixels, digits = load_digits(return_X_y=True, as_frame=True)
    seen, new, seen_digits, new_digits = train_test_split(pixels, digits, stratify=digits, random_state=0)
    plan = SequentialClassifier().fit(seen, seen_digits).plan_
    show_summary(plan)

    decisions = plan.decide(new)
    overall = Evaluation(new_digits, decisions, plan.classes_).overall()
    show()
    show(
        f"On {len(new)} new images: {percent(overall['accuracy'].value)} right, from "
        f"{amount(overall['measured'].value)} of {pixels.shape[1]} pixels on average."
    )
    show(f"The easiest took {decisions.cost.min():.0f} pixels and the hardest {decisions.cost.max():.0f}.")
    say("Next, on your own table: suffice fit DATA.csv --label COLUMN -o model.suffice")
