"""A Keras model on a CSV file.

python examples/train_keras.py biopsies.csv
"""

import biopsies
import keras

import feedline as fl


def main() -> None:
    options = biopsies.argument_parser(__doc__).parse_args()
    train, test, preprocessor = biopsies.prepare(options.table)
    model = biopsies.build_model(keras)
    batches = fl.Loader(train, biopsies.BATCH_SIZE, shuffle=True).to_tf("features", "diagnosis")
    model.fit(batches, epochs=options.epochs, shuffle=False, verbose=2)
    held_out = fl.Loader(test, biopsies.BATCH_SIZE).to_tf("features", "diagnosis")
    print(model.evaluate(held_out, return_dict=True, verbose=0))

    # Serving: one request, with the same preparation and no diagnosis.
    request = preprocessor.transform_batch({f"x{n}": [1.0] for n in range(biopsies.FEATURES)})
    print("A made-up request:", float(model(request["features"])[0, 0]))


if __name__ == "__main__":
    main()
