from domainbed import algorithms


def report(model):
    model.eval()
    model.summarize()


def train(args, hparams, n_steps, batches):
    hparams["total_steps"] = n_steps
    algorithm_class = algorithms.get_algorithm_class(args.algorithm)
    algorithm = algorithm_class((3, 16, 16), 3, 2, hparams)
    algorithm.cuda()

    def never_called():
        algorithm.loss_of(None, None)

    for step, batch in enumerate(batches):
        algorithm.update(**batch, step=step)
        algorithm.featurizer.forward(batch["x"][0]).mean()
        if args.algorithm == "Phased" and step == 100:
            algorithm.begin_phase()
        if hparams.get("anneals"):
            algorithm.scheduler.step()
        if args.plot:
            algorithm.plot()
        report(algorithm)
