"""The peer in sweeper.py: stock Hydra, its Optuna sweeper and MLflow, around a trial that trains nothing."""

import hydra
import mlflow
from omegaconf import DictConfig, OmegaConf


@hydra.main(version_base=None, config_path=None, config_name="config")
def trial(config: DictConfig) -> float:
    mlflow.set_experiment("overhead")
    with mlflow.start_run():
        mlflow.log_params(OmegaConf.to_container(config))
        mlflow.log_metrics({"train_loss": 1.0, "val_accuracy": 0.5}, step=1)
        mlflow.log_metrics({"train_accuracy": 0.5, "test_accuracy": 0.5, "train_seconds": 0.0})
        mlflow.log_text(OmegaConf.to_yaml(config), "config.yaml")
    return 0.5


if __name__ == "__main__":
    trial()
