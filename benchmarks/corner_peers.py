"""What a user would write in place of a command: python benchmarks/corner_peers.py JOB ARGUMENT...

Each job imports only what it needs, as a script of its own would.
"""

import sys


def predict(model, table):
    import lightgbm
    import pandas as pd

    proba = lightgbm.Booster(model_file=model).predict(pd.read_csv(table).drop(columns="label"), num_threads=1)
    pd.DataFrame({"label": proba.argmax(axis=1), "probability": proba.max(axis=1)}).to_csv(sys.stdout, index=False)


def evaluate(model, table):
    import lightgbm
    import pandas as pd
    from sklearn.metrics import classification_report, confusion_matrix

    rows = pd.read_csv(table)
    label = lightgbm.Booster(model_file=model).predict(rows.drop(columns="label"), num_threads=1).argmax(axis=1)
    print(classification_report(rows.label, label, zero_division=0), confusion_matrix(rows.label, label))


def select(table, count):
    import pandas as pd
    from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
    from sklearn.feature_selection import SequentialFeatureSelector

    rows = pd.read_csv(table)
    search = SequentialFeatureSelector(QuadraticDiscriminantAnalysis(), n_features_to_select=int(count))
    print(search.fit(rows.drop(columns="label"), rows.label).get_feature_names_out())


def map_scene(model, image):
    import pickle

    import spectral

    with open(model, "rb") as file:
        classes = pickle.load(file).classify_image(spectral.open_image(image).load())
    spectral.envi.save_classification("map.hdr", classes, force=True)


def cluster(image, count):
    import spectral

    classes = spectral.kmeans(spectral.open_image(image).load(), int(count))[0]
    spectral.envi.save_classification("map.hdr", classes, force=True)


def serve(model, port):
    import lightgbm
    import uvicorn
    from starlette.applications import Starlette
    from starlette.responses import JSONResponse
    from starlette.routing import Route

    booster = lightgbm.Booster(model_file=model)

    async def case(request):
        row = [entry["value"] for entry in (await request.json())["measured"]]
        return JSONResponse({"proba": booster.predict([row], num_threads=1)[0].tolist()})

    uvicorn.run(Starlette(routes=[Route("/api/case", case, methods=["POST"])]), port=int(port), log_level="error")


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
