"""Tune your own model with Optuna (`pip install optuna`), with the estimate as the objective."""

import optuna
from small_gan import SOURCE_IMAGES, TARGET_IMAGES, VALIDATION_INPUTS, compute_true_error, train_gan

import ganbound


def run_study(metric, trial_count=10, epoch_count=10):
    """All trials use the same `metric`, so that their estimates are comparable."""

    def run_trial(trial):
        width = trial.suggest_categorical("width", [4, 8, 16])
        lr = trial.suggest_float("lr", 1e-4, 2e-3, log=True)
        for epoch, generator in enumerate(train_gan(epoch_count, width, lr)):
            estimate = float(metric(VALIDATION_INPUTS, generator(VALIDATION_INPUTS)))
            metric.reset()
            trial.report(estimate, epoch)
            if trial.should_prune():
                raise optuna.TrialPruned
        trial.set_user_attr("true_error", compute_true_error(generator))
        return estimate

    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0))
    study.optimize(run_trial, n_trials=trial_count)
    return study


if __name__ == "__main__":
    study = run_study(ganbound.Metric(source=SOURCE_IMAGES, target=TARGET_IMAGES))
    completed_trials = study.get_trials(states=[optuna.trial.TrialState.COMPLETE])
    for trial in sorted(completed_trials, key=lambda trial: trial.value):
        true_error = trial.user_attrs["true_error"]
        print(f"estimate {trial.value:.3f}   true error {true_error:.3f}   {trial.params}")
