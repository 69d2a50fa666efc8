import csv

from ggmstudy.simulation.table_schemas import HEADERS
from helpers import make_config, simulate_study, write_plugin

# Users' scripts read these columns, so a release may only append to them.
EXPECTED_HEADERS = {
    "summary": (
        "experiment,model,p,q,n,distribution,procedure,alpha,metric,estimate,mcse,"
        "matrix_sd,exact,replicates,failed,se,replicates_used"
    ),
    "secondary": (
        "experiment,model,p,q,n,distribution,procedure,alpha,metric,estimate,mcse,"
        "matrix_sd,exact,replicates,failed,se,replicates_used"
    ),
    "promises": (
        "experiment,model,p,q,n,distribution,procedure,alpha,promise,estimate,se,upper,"
        "replicates,through,verdict"
    ),
    "differences": (
        "experiment,model,p,q,n,distribution,procedure,versus,alpha,metric,estimate,mcse,"
        "replicates,se"
    ),
    "curves": (
        "experiment,model,p,q,n,distribution,procedure,alpha,false_positive_rate,"
        "false_positive_rate_mcse,false_positive_rate_exact,sensitivity,sensitivity_mcse,"
        "sensitivity_exact,risk,risk_mcse,risk_exact,false_positive_rate_se,sensitivity_se,"
        "risk_se"
    ),
    "roc": (
        "experiment,model,p,q,n,distribution,procedure,false_positive_rate,sensitivity,"
        "sensitivity_mcse,sensitivity_se,replicates_used"
    ),
    "edges": (
        "experiment,model,p,q,n,distribution,procedure,alpha,matrix,a,b,"
        "partial_correlation,estimate,mcse,exact,replicates"
    ),
    "timings": "experiment,model,p,q,n,distribution,procedure,seconds",
    "models": (
        "experiment,model,p,q,kind,matrix,edges,density,strength,max_degree,condition,"
        "asked_strength,drawn,params"
    ),
    "graphs": "experiment,model,p,q,a,b,concentration,partial_correlation",
    "experiments": "experiment,title,chapter,guide,seed,about,highlight",
    "procedures": (
        "procedure,label,citation,controls,promise,test,has_level,unbiased,params,timeout,"
        "use,description,test_description"
    ),
    "shards": "experiment,model,p,q,n,distribution,procedure,shard,matrix_file,matrices",
    "failures": "experiment,model,p,q,n,distribution,procedure,matrix,replicate,message,shard",
    "replicates": (
        "experiment,model,p,q,n,distribution,first_stage,replicates,matrices,reason,metric,"
        "procedure,alpha,target_se,se,is_met"
    ),
    "measures": "experiment,metric,label,better,chosen",
    "sweeps": "experiment,column,name,family,parameter,value",
    "published": (
        "experiment,model,p,q,n,distribution,procedure,alpha,metric,published,published_se,citation"
    ),
}


def test_headers_are_stable():
    assert HEADERS == EXPECTED_HEADERS


def test_every_saved_table_has_its_header_and_matching_rows(study_directory):
    settings = make_config(
        20,
        procedures=["holm", "k_fwer", "mine"],
        target_se={"fwer": 0.2},
        sweep={"k": [1, 2]},
        curves=True,
        edges=True,
        timing=True,
        published={"citation": "X", "values": {"procedure": "holm", "fwer": 0.1}},
    )
    settings |= write_plugin("def f(sample):\n    return sample.p_values * np.nan")
    assert simulate_study(settings).keys() == EXPECTED_HEADERS.keys()
    for name, expected_header in EXPECTED_HEADERS.items():
        with (study_directory / f"results/tables/{name}.csv").open(newline="") as file:
            header, *rows = csv.reader(file)
        assert ",".join(header) == expected_header
        assert {len(row) for row in rows} == {len(header)}, name
