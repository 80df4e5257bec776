# IBM hardware, through your saved account: backend=ibm backend.name=ibm_fez shots=1024 --dry-run
defaults:
  - native
  - _self_

name: ibm
hardware: true
