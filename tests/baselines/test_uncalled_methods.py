"""A plugin that is written as a DomainBed algorithm would be."""

from dgsplits.baselines import Objective, register
from dgsplits.baselines.methods.averaging.mpa import Mpa
from dgsplits.baselines.methods.plugins import uncalled_methods


def test_a_plugin_is_told_of_a_predict_or_update_that_nothing_calls(own_methods, caplog):
    class Ported(Objective):
        name = "ported"

        def update(self, minibatches): ...

        def predict(self, x): ...

    class Helped(Ported):
        def loss(self, model, batch):
            return self.update(batch)

    class Average(Mpa):
        def update(self, step): ...

    assert [uncalled_methods(part) for part in (Helped, Average)] == [["predict"], []]
    register(Ported)
    assert "update and predict" in caplog.text
