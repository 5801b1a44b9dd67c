#!/bin/bash
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=32
#SBATCH --time=12:00:00

# One folder for all ranks. The summary, and any verdict on a hang, go to the job's log.
srun kymo run -o "run-$SLURM_JOB_ID" -- ./gravity
