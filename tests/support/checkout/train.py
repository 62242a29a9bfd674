from domainbed import algorithms


def train(args, hparams, batches):
    algorithm = algorithms.get_algorithm_class(args.algorithm)((3, 16, 16), 3, 2, hparams)
    for batch in batches:
        algorithm.update(batch, None)
