"""The usual names of columns. In each role, a name of an earlier tier wins over one of a later tier."""

import re
import unicodedata
from collections.abc import Iterable

Tiers = tuple[frozenset[str], ...]


def key(name: str) -> str:
    """A name without its case, spaces and punctuation, so that " Y-True" is "y_true"."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())


def _tiers(*tiers: str) -> Tiers:
    return tuple(frozenset(map(key, tier.split())) for tier in tiers)


ID = _tiers(
    "id prediction_id 编号 編號",
    "request_id event_id transaction_id tx_id txn_id inference_id sample_id example_id record_id row_id "
    "case_id uuid guid identifier 样本编号 样本id 订单号 流水号 标识",
    "序号 序號",
)
QUERY = _tiers("query_id qid search_id topic_id 查询编号", "query topic 查询")
# One user, or one query's text, may have been served many lists.
LIST = QUERY[:1] + _tiers("request_id impression_id slate_id") + QUERY[1:]
# A user may have many predictions, so this is an id only where a user has one ranking.
USER = _tiers("user_id user session_id 用户 用户id")
ITEM = _tiers("item_id doc_id docno document_id product_id", "item doc document 物品 商品 文档")
RANK = _tiers("rank 排名", "position")
SCORE = _tiers(
    "score y_score y_pred_proba y_proba y_prob probability proba prob pred_proba pred_prob predict_proba "
    "predicted_probability predicted_proba predicted_prob prediction_probability prediction_score "
    "predicted_score pred_score model_score 分数 得分 概率 预测概率 预测分数 预测得分 分數 機率 預測機率",
    "scores probabilities probas probs class_probabilities p logit logits 评分",
)
CONFIDENCE = _tiers("confidence 置信度")
PREDICTED = _tiers(
    "predicted y_pred predicted_label predicted_class pred_label pred_class prediction_label "
    "预测标签 预测类别 预测结果 預測標籤 預測類別",
    "prediction predictions predict pred preds y_hat 预测 预测值 預測 預測值",
    "decision",
)
RANKING = _tiers(
    "ranking ranked ranked_items recommendations recommended recommended_items retrieved 推荐列表"
)
TAGS = _tiers("tag_scores tags", "predicted_tags")
LABEL = _tiers(
    "label labels actual actuals y_true truth ground_truth true_label true_class actual_label actual_class "
    "true_tags "
    "target obs observed gold gold_label 标签 真实标签 真实值 真实类别 真实 实际 实际值 实际标签 实际类别 "
    "实际结果 標籤 真實標籤 真實值 實際 實際值",
    "y y_test true outcome class 类别 類別",
)
RELEVANCE = _tiers("relevance relevant relevant_items rel qrel 相关性 相关度", "grade rating clicked click")
TIMESTAMP = _tiers(
    "timestamp prediction_timestamp prediction_time predicted_at 时间戳 预测时间 時間戳",
    "datetime ts event_time event_timestamp created_at scored_at logged_at prediction_date 日期时间",
    "date 日期",
    "time 时间 時間",
)
LABEL_TIMESTAMP = _tiers(
    "label_timestamp label_time label_date label_ts labelled_at labeled_at 标签时间 标注时间"
)
VERSION = _tiers("model_version 模型版本", "version 版本", "model model_name 模型")

VALUE = _tiers("predicted_value value forecast")
(CLASSES,) = _tiers("classes class_names class_labels display_names")
RANKING_LABEL = RELEVANCE[:1] + LABEL + RELEVANCE[1:]
# The first column of a data frame, which R and pandas write with no name.
ROW_NAMES = "row_names"

ANY_ID, ANY_LABEL = frozenset().union(*ID), frozenset().union(*LABEL)
KNOWN = frozenset().union(
    *ID, *QUERY, *ITEM, *RANK, *SCORE, *PREDICTED, *RANKING, *LABEL, *RELEVANCE, *TIMESTAMP, *VERSION
)


def is_id_like(name: str) -> bool:
    """Whether a name is an id's, or ends as one does: loan_id, orderId, request.key."""
    return key(name) in ANY_ID or bool(
        re.search(r"(?i:(?:^|[\W_])(?:id|uuid|key|no|number|ref))$|[a-z](?:Id|ID|Key)$", name)
    )


def count_known(words: Iterable[str], wanted: Iterable[str] = ()) -> int:
    """How many of these words are a usual name, or one that a flag asks for."""
    return len(KNOWN.union(map(key, wanted)).intersection(map(key, words)))


# One column a class: "p0", "prob_cat", ".pred_cat", "P(cat)".
CLASS_SCORE = re.compile(
    r"\.?(y_pred_proba|probabilities|probability|probas?|probs?|scores?|logits?|pred|p|概率|分数|得分)"
    r"(?:[_.:\s]+(.+)|(\d+)|\s*[(\[](.+)[)\]])",
    re.IGNORECASE,
)
SCORE_WORD = re.compile(r"score|prob|概率|分数|得分|^p_?1$|^p[_(]", re.IGNORECASE)
