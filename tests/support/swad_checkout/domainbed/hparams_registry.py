def default_hparams(algorithm, dataset):
    return {
        "lr": 0.01,
        "weight_decay": 0.0,
        "batch_size": 4,
        "resnet_dropout": 0.0,
        "freeze_bn": True,
        "pull": 1.0,
        "late_weight": 1.0,
        "gain": 1.0,
        "release": 1,
    }
